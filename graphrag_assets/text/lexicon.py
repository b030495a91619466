"""The word lists behind the name rules, in lower case. They are English unless they say otherwise."""

from functools import lru_cache


def words(text: str) -> frozenset[str]:
    """The words of a list, where `_` stands for a space."""
    return frozenset(word.replace("_", " ") for word in text.split())


def pairs(text: str) -> dict[str, str]:
    """The `key=value` words of a list."""
    return {key: value for key, _, value in (pair.partition("=") for pair in sorted(words(text)))}


# Lower case inside a title, as in "Walking Far from Home".
SMALL = words("a an and as at but by for from in into of on or over the to upon with without")
PARTICLES = words(
    "af al ap ben bin bint da dal das de degli dei del dell della delle den der des di dos du el et ibn la "
    "las le les los mac och og ten ter und van vom von y zu zur"
)
FUNCTION = SMALL | words(
    """
    aboard about above according across after afterward afterwards again against ago ah aha alas albeit all
    almost alone along alongside already alright also although altogether always am amid amidst among amongst
    another any anybody anyhow anyone anything anyway anyways anywhere apart are aren around aside away
    because been before behind being below beneath beside besides between beyond both bye can cannot cause
    could couldn despite did didn do does doesn doing done down due during each eh either else elsewhere
    enough er etc even ever every everybody everyone everything everywhere except few fewer further
    furthermore gee goodbye gosh ahem o tis twas gonna gotta ha had hadn has hasn have haven having he hello hence her here
    hers herself hey hi him himself his hm hmm how however huh hush i if indeed inside instead is isn it its
    itself just least less lest let like likewise lot lots many may maybe me meantime meanwhile might mine mm
    more moreover most much must mustn my myself nah namely nay near nearby neither never nevertheless next no
    nobody none nonetheless nope nor not nothing notwithstanding now nowadays nowhere off often oh ok okay
    once only onto ooh oops other others otherwise our ours ourselves out outside overall per perhaps please
    plus prior quite rather regardless same several shall she should shouldn since so some somebody somehow
    someday someone something sometime sometimes somewhat somewhere soon sorry still such sure than thank
    thanks that thee their theirs them themselves then thence there thereafter thereby therefore thereupon
    these they this those thou though through throughout thus thy till today together tomorrow tonight too
    toward towards twice ugh uh um under unless unlike until unto up us versus very via vs was wasn we well
    were weren what whatever when whenever where whereas whereupon wherever whether which whichever while
    whilst who whoa whoever whom whose why will within would wouldn wow ye yeah yep yes yesterday yet you your
    yours yourself yup
    """
)
NUMBERS = words(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand "
    "million billion half dozen"
)
ORDINALS = words(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
MONTHS = words("january february march april may june july august september october november december")
CALENDAR = MONTHS | words(
    "monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays thursdays fridays "
    "saturdays sundays jan feb apr aug sep sept oct nov dec ad bc bce ce am pm utc gmt"
)
# At the start of a sentence these are verbs or adverbs, and no part of the name that follows.
OPENERS = words(
    """
    add allow ask assume avoid became become begin begun believe born bring brought build built buy call check
    choose chosen click come compare consider contact continue create dear define describe discuss drawn
    driven drink earlier eat enjoy ensure enter explain feel find follow forget formerly found get give given
    go gone got guess hear held help hold imagine include install introduce invite join keep kept know known
    later learn leave led lie listen look lost made make meet mind name note notice open pick poor pray put
    read recall remember remove replace run said say says see seem seen select send sent set shot show shown
    sing sit sold speak spoken stand start stay stick stop summarise summarize suppose take taken talk tell
    think thought told took try turn understand use visit wait wake want watch welcome went wish write written
    """
)

ORGANIZATIONS = words(
    """
    academy administration agency air_force airlines airways alliance army assembly association authority band
    bank battalion board brigade brothers bureau cabinet center centre church club coalition college command
    commission committee communications company conference congress conservatory corporation corps council
    court department directorate division electric enterprises entertainment faculty fc federation films fleet
    force forces foundation front fund government group guard guild holdings hospital industries infantry
    institute institution lab laboratories laboratory labs league legion legislature library media ministry
    motors movement museum navy network networks office orchestra order organisation organization parliament
    partners party pictures police press productions publishing rail railroad railway railways records
    regiment school secretariat seminary senate service services society software squadron studio studios
    survey systems team technologies television tribunal trust union united university ventures works
    """
)
LEGAL_FORMS = words("ag co company corp corporation gmbh inc incorporated limited llc llp ltd plc pty")
PLACES = words(
    """
    abbey airport archipelago area arena avenue barrier basin bay beach borough boulevard bridge building camp
    canal canton canyon cape castle cathedral cemetery channel chapel city coast colony county creek dam delta
    desert diocese district duchy empire falls forest fort garden gardens glacier governorate gulf hall harbor
    harbour heights highway hill hills hotel house inlet island islands isle isles kingdom lake lakes land mill
    monastery mount mountain mountains municipality oblast ocean palace parish park pass peak peninsula plain
    plains plateau point pole port prefecture principality province range region republic reserve reservoir
    ridge river road route sea shelf sound springs square stadium state states station strait street temple
    territory theater theatre tower town township trail tunnel valley village voivodeship
    """
)
EVENTS = words(
    """
    battle campaign census championship championships classic contest convention crisis crusade cup derby
    election elections exhibition expedition expo fair festival games massacre mutiny olympics open operation
    paralympics prix race rebellion revolt revolution season siege summit tour tournament trophy uprising war
    wars
    """
)
WORKS = words(
    "act agreement album anthem ballad book chronicle code concerto constitution declaration dictionary "
    "encyclopedia gazette herald journal magazine manual novel post report review show song story symphony "
    "times treaty"
)
HEADS = (
    ORGANIZATIONS
    | LEGAL_FORMS
    | PLACES
    | EVENTS
    | WORKS
    | words("award awards dynasty line medal prize program programme project series system")
)

# With one name after them these tell people apart: Mr. Bennet, Mrs. Bennet, Queen Anne.
HONORIFICS = words(
    "aunt brother capt captain dame dr father frau fräulein herr lady lord madam madame miss mlle mme monsieur "
    "mr mrs ms prof rev sir sister uncle"
)
NOBLES = words(
    "antipope archduchess archduke baron baroness baronet caliph count countess dauphin duchess duke earl "
    "elector electress emir infanta infante "
    "emperor empress khan king landgrave landgravine lady lord margrave margravine marquess marquis pharaoh "
    "pope prince princess queen shah sultan tsar viscount"
)
OFFICES = words(
    """
    adm admiral advisor ambassador archbishop attorney bishop brigadier captain cardinal ceo cfo chair chairman
    chairwoman chancellor chief cmdr coach col colonel commander commissioner commodore congressman
    congresswoman coo corporal councillor cto dean deputy detective director doctor editor engineer founder gen
    general gov governor inspector judge justice leader lieutenant lt maj major manager marshal mayor minister
    officer premier president prof professor rabbi rep representative reverend scientist secretary sen senator
    sergeant sgt sheriff speaker treasurer vice-president vp coordinator envoy midshipman regent
    """
)
OCCUPATIONS = words(
    """
    actor actress advocate architect artist astronomer athlete author bassist businessman champion chemist composer
    cricketer drummer economist explorer filmmaker footballer geologist guitarist historian host journalist
    lawyer mathematician musician novelist painter philosopher photographer physician physicist pianist player
    poet politician producer researcher screenwriter singer songwriter surgeon vocalist writer
    """
)
# Generic words that are also family names.
SURNAMES = words("church forest hall hill lake park post story temple")
OFFICE_PARTS = OFFICES | words(
    "acting air assistant associate corporate crown executive field financial foreign former grand managing "
    "operating petty prime rear senior special technical technology then vice"
)
EPITHETS = words(
    "bald baptist bold brave confessor conqueror elder fair fat good great lion magnificent old pious red "
    "short simple strong terrible wise young younger"
)
# With a number after them these point into the document.
DIVISIONS = words(
    "act annex appendix article book canto chapter ep episode exhibit fig figure issue item level no note number "
    "page paragraph part phase question scene season section slide step table vol volume"
)
DIRECTIONS = words(
    "central east eastern greater inner latin lower middle new north northeast northern northwest old outer "
    "south southeast southern southwest upper west western"
)
NATIONALITIES = words(
    """
    afghan african albanian algerian american angolan arab arabic argentine argentinian armenian asian
    australian austrian azerbaijani bangladeshi basque bavarian belarusian belgian bengali bolivian bosnian
    brazilian british bulgarian burmese byzantine cambodian canadian catalan chilean chinese colombian
    croatian cuban cypriot czech czechoslovak danish dutch ecuadorian egyptian english estonian ethiopian
    european filipino finnish flemish frankish french georgian german ghanaian greek haitian hindi hungarian
    icelandic indian indonesian iranian iraqi irish israeli italian jamaican japanese jewish jordanian
    kannada kazakh kenyan korean latin_american latvian lebanese libyan lithuanian macedonian malayalam
    malaysian maltese mexican mongolian moroccan nepalese nigerian north_american north_korean norwegian
    ottoman pakistani palestinian panamanian persian peruvian philippine polish portuguese prussian
    puerto_rican romanian russian saudi scottish serbian singaporean slovak slovenian somali south_african
    south_american south_korean soviet spanish sri_lankan sudanese swedish swiss syrian taiwanese tamil
    tanzanian telugu thai tibetan tunisian turkish ugandan ukrainian uruguayan venezuelan vietnamese welsh
    yugoslav zambian zimbabwean
    """
)
KNOWN_PLACES = words(
    """
    afghanistan africa alabama alaska albania alberta algeria america amsterdam angola antarctica argentina
    arizona arkansas armenia asia athens atlanta australia austria azerbaijan bangladesh bavaria beijing belarus
    belgium berlin bolivia boston brazil britain british_columbia brooklyn brussels budapest buenos_aires
    bulgaria cairo california cambodia cambridge canada chicago chile china colombia colorado connecticut
    copenhagen costa_rica croatia cuba cyprus delaware delhi denmark detroit dublin ecuador edinburgh egypt
    england estonia ethiopia europe finland florida france georgia germany ghana great_britain greece greenland
    hawaii hollywood hong_kong hungary iceland idaho illinois india indiana indonesia iowa iran iraq ireland
    israel istanbul italy jamaica japan jerusalem kansas kazakhstan kentucky kenya korea las_vegas latvia
    lebanon libya lisbon lithuania london los_angeles louisiana luxembourg madrid maine malaysia malta manhattan
    maryland massachusetts melbourne mexico michigan milan minnesota mississippi missouri mongolia montana
    montreal morocco moscow mumbai munich nebraska nepal netherlands nevada new_hampshire new_jersey new_york
    new_zealand nigeria norway ohio oklahoma ontario oregon oslo oxford pakistan paris pennsylvania peru
    philadelphia philippines poland portugal prague prussia puerto_rico quebec queensland romania rome russia
    san_diego san_francisco saudi_arabia scotland seattle serbia shanghai siberia singapore slovakia slovenia
    somalia soviet_union spain sri_lanka stockholm sudan sweden switzerland sydney syria taiwan tanzania
    tasmania tennessee texas thailand tokyo toronto tunisia turkey uganda uk ukraine united_kingdom
    united_states uruguay us usa ussr utah vancouver venezuela venice vermont vienna vietnam virginia wales
    warsaw wisconsin wyoming yugoslavia zambia zimbabwe
    """
)
WOMEN = words(
    """
    ada adelaide agnes alexandra alice alison amanda amelia amy ana angela ann anna anne annie barbara beatrice
    betty carol caroline catherine charlotte christina christine claire clara claudia cynthia daniela deborah
    diana diane donna dorothy edith eleanor elena elisabeth eliza elizabeth ellen emily emma eva fatima frances
    grace hannah helen helena ingrid irene isabel isabella jane janet jennifer jessica joan joanna josephine
    judith judy julia julie karen kate katherine kathleen katie kim kimberly laura lauren linda lisa louise lucy
    margaret maria marie marion martha mary matilda megan melissa michelle monica nancy natalie nicole nina olga
    olivia pamela patricia priya rachel rebecca rita rosa ruth sally sandra sara sarah sharon sofia sophia
    sophie stephanie susan sylvia teresa theresa valerie vera wendy
    """
)
MEN = words(
    """
    aaron abdul abraham adam adolf adrian ahmad ahmed alan albert alberto alex alexander alexandre alfonso
    alfred ali andre andreas andrei andrew andy anthony anton antonio arnold arthur barry ben benjamin bernard
    bill billy bob bobby boris brad brian bruce bruno carl carlo carlos charles charlie chris christopher claude
    colin conrad craig dan daniel danny dave david dennis dick dmitri donald doug douglas eddie edgar edmund
    eduardo edward edwin emil eric erik ernest ernst eugene felix ferdinand fernando francesco francis francisco
    frank franz françois fred frederick friedrich fritz gabriel gary geoffrey georg george georges gerald
    gilbert giovanni giuseppe gordon graham greg gregor gregory gustav hans harold harry heinrich henri henrik
    henry herbert herman hermann howard hugh hugo ian igor isaac ivan jack jacob jacques jake james jan jason
    jean jeff jeffrey jeremy jerry jim jimmy joe joel johan johann john johnny jon jonathan jorge jose josef
    joseph josh joshua josé juan julian julius justin karl keith ken kenneth kevin kurt larry lawrence leo leon
    leonard leopold lewis louis ludwig luigi luis luke manuel marc marcel marco marcus mario mark martin matt
    matthew maurice max michael michel miguel mike mikhail mohamed mohammad mohammed muhammad nathan neal neil
    nicholas nick nicolas nikolai oliver omar oscar otto pablo patrick paul pedro pete peter phil philip
    philippe pierre rafael ralph ray raymond reid richard rick rob robert roberto roger ron ronald roy rudolf
    russell ryan sam samuel sean sebastian sergei sidney simon stanley stefan stephen steve steven stuart ted
    terry theodore thomas tim timothy todd tom tommy tony victor vincent vladimir walter wayne werner wilhelm
    william wolfgang
    """
)
GIVEN_NAMES = WOMEN | MEN

# Alone at the start of a sentence these are no names. Plurals and regular endings follow by rule.
_EVERYDAY = words(
    """
    ability able absolute abstract academic access accident account accuracy action active activity actor
    actress actual addition additional address adjacent adult advance advantage adventure advice affair age
    agriculture aid air aircraft amazing amount analysis ancient angel animal annual answer appeal applause
    application approach approval architect architecture arm art artificial artist attack attempt attention
    audience audio author autumn available average awesome baby back background bad ball base basic basketball
    beautiful beauty bed behavior benefit best better big biography biology bird birth bit black blood blue boat
    body boom bottom box boy brain bread break brief budget business cancer capital car care career case cash
    cast cat category certain challenge chance change chaos character chart cheers chemistry child childhood
    children choice chorus citizen civil class clean clear climate close cloud coal coffee cold color comedy
    comment commerce commercial common community competition complete complex computer concept concern
    conclusion condition congratulations conservation construction contemporary content context contract control
    conversation cool copy copyright correct cost country couple course cover crazy credit crew crime critic
    critical criticism crosstalk cultural culture curious current customer cut daily damage dance danger dark
    data date daughter day dead deal death debate decade decision deep default defence defense degree delivery
    demand democracy description design desire detail develop development device difference different difficult
    digital dinner direct direction disease distance document dog dollar domestic door double doubt drama dream
    drive drug dry early earth easy economic economics economy edge edition education effect effort electricity
    element email employee end energy engine entire entry environment environmental equipment error estimate
    evening event evidence evil example excellent exercise experience experiment expert extra eye face fact
    factor failure faith fall false fame family famous fan fantastic far farm fashion fast fate fear feature
    federal feedback feet fellow female fiction field fight file film final finance fine fire fish flight floor
    flower focus folk food foot football form formal fortune forward free freedom fresh friend fuel full fun
    function funny future game gas geography ghost gift girl glad glass global glory goal gold golden good
    goodness grammar great green ground growth guest guide guitar gun guy hair hand happy hard hardware hate
    head health heart heat heaven heavy hell heritage hero high historian historic historical history hit
    holiday home honor honour hope horse host hot hour huge human husband ice idea image impact importance
    important impossible inaudible income independence independent individual industrial industry influence
    information initial innovation input insurance intelligence interest interior internal international
    internet interview introduction investment iron job journey joy key kid kind kiss knight knowledge labor
    labour lack language large last late laugh laughter law lawyer lead leadership left legacy legal legend
    length lesson letter liberty license life light limit link list literature little live local location long
    loss loud love low luck lucky lunch lyric machine magic mail main maintenance majority male man management
    manner map market marriage mass master match material math mathematics matter meaning measure medical
    medicine member membership memory men message metal method midnight mile military milk minor minute mission
    mistake model modern moment money month moon morning mother mountain mouth move movie multiple murder music
    musical musician mystery narrator nation national native natural nature need negative news nice night noise
    nonsense normal notable nuclear numerous object official oil online opinion opportunity opposition option
    oral ordinary origin original outcome output overview owner ownership pain paper pardon parent particular
    passenger past path patient pay payment peace people percent perfect performance period person personal
    personnel philosophy phone photo photography physical physics picture piece place plan plane planet plant
    platform play player pleasure plot podcast poem poet poetry policy political politician politics pop popular
    population portion portrait position positive possible potential poverty power practice preparation present
    pressure pretty previous price primary principal print prison prisoner private problem procedure process
    produce producer product production professional profit progress promise proof property proposal protection
    public publication pure purpose quality quick quiet radio rain rate ready real reality reason recent
    reception recognition record red reference reform regional regular relation relationship release religion
    religious remain request rescue research researcher resident resource response rest result return revenue
    revenge rich ride right ring rise risk robot rock role romance room round royal rule rural sad safe safety
    sale salt sample scale scene schedule scholar science scientific scope score screen search seat secondary
    secret security self sense sentence separate serious session settlement sex shadow shame shape share ship
    shop short side sight sign significant silence silent silly silver similar simple singer single site
    situation size skill sky sleep slow small smart smile snow social soft soldier solid solution son sort soul
    soup source space special species specific speech speed spirit sport spring staff stage standard star
    statement statistics status steam steel stock stone store storm strange stranger strategy strength strong
    structure student study stuff stupid style subject subsequent success successful sugar summary summer sun
    super supply support surface surprise sweet synopsis talent target task tax tea teacher tear tech technical
    technique technology teen temperature term terrible test text theme theory thing ticket time tiny title
    tool top topic total touch tough tourism toy track trade tradition traditional traffic train transcript
    transit transport transportation travel treasure treatment tree trial trip troop trouble true truth tv type
    typical unable universe unknown update upper urban usage user usual value variety various vehicle version
    victory video view violence virtual vision visitor vocal voice vote voter walk wall warm warning waste water
    wave way wealth weapon weather web website wedding week weekend weight weird welfare wheel white whole wide
    wife wild wildlife win wind window wine winner winter wisdom woman women wonder wonderful wood word work
    worker world worry worse worst worth wound writer wrong year yellow young younger youth
    """
)
COMMON = (
    _EVERYDAY
    | FUNCTION
    | OPENERS
    | NUMBERS
    | ORDINALS
    | HEADS
    | OFFICE_PARTS
    | OCCUPATIONS
    | DIVISIONS
    | DIRECTIONS
    | words("aunt brother father sir sister uncle")
)
_ENDINGS = (
    ("ies", "y"),
    ("es", ""),
    ("s", ""),
    ("ed", ""),
    ("ed", "e"),
    ("ing", ""),
    ("ing", "e"),
    ("ly", ""),
)
_DERIVED = tuple(
    words(
        "ally ately ently antly ously fully ively ingly edly ably ibly arly rily tly ated ized ised fied shed "
        "cted nted rted sted ssed ained owed uced ating izing ising cting nting rting ssing ying tion tions "
        "sion sions ment ments ness ities ility ology ical ists ism ious able ible ful less"
    )
)


@lru_cache(maxsize=1 << 15)
def is_common(word: str) -> bool:
    """Whether a lower-case word is, or is formed like, an everyday English word."""
    if word in COMMON:
        return True
    if word in GIVEN_NAMES or word in KNOWN_PLACES:
        return False
    if "-" in word:
        return all(map(is_common, word.split("-")))
    return (len(word) > 6 and word.endswith(_DERIVED)) or any(
        word.endswith(ending) and len(word) > len(ending) + 2 and word.removesuffix(ending) + stem in COMMON
        for ending, stem in _ENDINGS
    )


# Articles, pronouns, prepositions and conjunctions of German, French, Spanish, Italian, Portuguese and Dutch.
FOREIGN_FUNCTION = words(
    """
    aber alle alles als auch auf aus bei beim bis da dann das dass daß dem den denn der des die dies diese
    dieser dieses doch dort du durch ein eine einem einen einer er erst es für herrn hier ich ihm ihn ihnen ihr
    ihre im ist ja jetzt kaum man mein meine mit nach nein nicht noch nun nur ohne schon sein seine seit sich
    sie um und vielleicht vom von vor warum weil wenn wer wie wir wo während zu zum zur über
    à après au aux avec ce ces cette chez dans de depuis elle elles en et il ils je la le les lors mais nous
    par pendant pour puis quand qui sa ses son sur un une vous con cuando del desde después durante el ella
    entre esta este las los para pero por según sin su sus tras una y dal dopo gli lo ma nel nella
    ao em na os uma bij dat een het hij naar op toen uit voor zij
    """
)
